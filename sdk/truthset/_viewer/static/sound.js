// Plays a recording, and zooms its spectrogram.
"use strict";

// A recording's axes, spectrogram and events.
"use strict";

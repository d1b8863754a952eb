"""Sound events in AOEF files, and in the tables of Raven, Audacity, DCASE and BirdNET."""

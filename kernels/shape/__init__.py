"""3D hearts: a point distribution model, its fitter and what is measured on the fit."""

"""From DICOM files to cines."""

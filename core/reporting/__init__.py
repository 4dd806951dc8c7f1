"""Tables, plot styles, colormaps and error statistics."""

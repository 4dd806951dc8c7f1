"""Face Studio without a user interface. Lengths are mm; +y is up and +z is out of the face."""

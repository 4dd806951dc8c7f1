"""What a user does. The window and the command line both call these."""

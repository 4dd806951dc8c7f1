"""From a photograph or a video frame to a face on the template."""

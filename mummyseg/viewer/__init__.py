"""The napari plug-in: layers and a panel around `LiveModel` and the commands. It needs the extra `viewer`."""

"""A user's labels, in any of the forms that `reading` tells apart."""

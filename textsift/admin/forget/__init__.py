"""Erases a post's or an author's text. To reach one more place, write a `Place` and add it to `places.PLACES`."""

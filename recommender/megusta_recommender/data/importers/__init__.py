"""Turns public data sets into DATA folders. An importer is a module with `convert(source, writer)`."""

IMPORTERS = {
    "yelp": "yelp",
    "tripadvisor": "tripadvisor",
    "google-local": "google_local",
    "google-restaurants": "google_restaurants",
}

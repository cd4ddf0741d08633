"""`mmda adapt`: from the user's config and a folder of images to a better model and a report."""

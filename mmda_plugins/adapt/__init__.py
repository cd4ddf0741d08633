"""`mmda adapt`: from a stock config and a folder of images to a better model and a report."""

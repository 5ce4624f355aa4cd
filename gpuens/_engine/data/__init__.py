"""From X to what trees grow on: bins, ranks, and samples of rows and features."""

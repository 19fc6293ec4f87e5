"""What `jaxrecal` and `jaxfusion` both need: jobs, result folders, report pages. Private."""

"""Many trials of many methods: problems, study files, executors, results and reports."""

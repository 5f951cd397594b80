"""What is particular to a task: its labels, measures, exclusions, simulator and figures."""

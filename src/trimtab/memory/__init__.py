"""What is worth keeping: rules, facts, the working set, summaries and recall."""

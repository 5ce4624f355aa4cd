"""The flat form of trees, pruning, and the rules that both growers obey."""

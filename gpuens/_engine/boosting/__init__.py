"""The rounds of gradient boosting and of AdaBoost, around the trees that `hist_grower` grows."""

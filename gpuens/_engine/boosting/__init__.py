"""The rounds of gradient boosting and of AdaBoost, around the trees that `levels` grows."""

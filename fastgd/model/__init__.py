"""What is to be fitted: the family of the loss, the penalty, and the options that name them."""

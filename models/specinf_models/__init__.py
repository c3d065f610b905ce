"""Trained models, one folder each, and the samples of the demonstration."""

# Every digest that each model has had, with today's last. Today's weights serve the records and nodes that
# name an earlier one, so a model that is trained again must keep its classes, its levels and its coder.json.
DIGESTS = {
    "actions": ["f446948e9ca47e32"],
    "activity": ["cc7b87f6cd97c6aa"],
    "cifar10": ["e45289b60daf0855"],
    "visitors": ["de1dc4cbfa0cd0ea", "81230caff56bb737"],
    "words": ["48378ada1b0870cc"],
}

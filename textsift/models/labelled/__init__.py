"""What a model keeps of labelled posts: moderators' judgements and rulings, and the anchors from its training."""

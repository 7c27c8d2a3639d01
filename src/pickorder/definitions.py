"""The thresholds that training, scoring and the models must agree on."""

MATCH_IOU = 0.5  # for a mask to count as an object
COVER_SHARE = 0.02  # of B that A must hide to cover it
COVER_PROBABILITY = 0.5  # from which a cover is believed

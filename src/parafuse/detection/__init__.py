"""Detection of laughs, shouts, sighs and sobs in unannotated audio, without torch."""

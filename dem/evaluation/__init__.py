"""Cross-validation, leaderboards, saliency, and checks of the photography."""

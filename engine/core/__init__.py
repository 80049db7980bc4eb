"""Plain data and pure rules, which every other package builds on."""

"""Every route and each kind of timer, as a share of the plainest. It knows only the API and the receiver."""

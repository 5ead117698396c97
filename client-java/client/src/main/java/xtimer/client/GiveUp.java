package xtimer.client;

/** Throw it in a handler when no retry can help. Its message is kept with the attempt. */
public class GiveUp extends RuntimeException {
    public GiveUp(String message) {
        super(message);
    }
}

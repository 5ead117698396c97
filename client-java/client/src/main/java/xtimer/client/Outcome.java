package xtimer.client;

/**
 * What deleting a timer came to. Only {@link #CANCELLED} says that any call so far has clearly failed, and none will
 * follow.
 */
public enum Outcome {
    CANCELLED,
    /** The receiver may have acted, or may still. */
    IN_FLIGHT,
    ALREADY_FIRED,
    /** It was never set, was deleted before, or fired so long ago that it has been purged. */
    NOT_FOUND,
    /** It is deleted, but the reply that said how was lost on its way. */
    UNKNOWN
}

package xtimer.client;

/** All that the client throws. */
public class XtimerException extends RuntimeException {
    public XtimerException(String message) {
        super(message);
    }

    XtimerException(String message, Throwable cause) {
        super(message, cause);
    }

    /** No answer came in time. The request may have taken effect, or may still. */
    public static final class Unreachable extends XtimerException {
        Unreachable(String message, Throwable cause) {
            super(message, cause);
        }
    }

    /** The request was not signed with the app's secret in the last five minutes. */
    public static final class InvalidCall extends XtimerException {
        InvalidCall(String message) {
            super(message);
        }
    }

    /** The service refused the request. */
    public static class Refused extends XtimerException {
        private final int status;

        Refused(int status, String problems) {
            super(problems + " (HTTP " + status + ")");
            this.status = status;
        }

        public int status() {
            return status;
        }
    }

    /** xtimer itself, and not a proxy, says that there is no such thing. */
    public static final class NotFound extends Refused {
        NotFound(String problems) {
            super(404, problems);
        }
    }
}

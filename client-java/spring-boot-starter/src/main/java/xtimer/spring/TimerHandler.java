package xtimer.spring;

import java.lang.annotation.ElementType;
import java.lang.annotation.Retention;
import java.lang.annotation.RetentionPolicy;
import java.lang.annotation.Target;

/**
 * Makes a bean's method a handler. Its parameters are the timer's arguments, by name, and one may be the Call.
 *
 * <p>The other attributes are the API's fields. Durations are text such as "15m", and text may hold ${placeholders}.
 */
@Target(ElementType.METHOD)
@Retention(RetentionPolicy.RUNTIME)
public @interface TimerHandler {
    /** The handler's name. Stored timers have it, so it must outlast a renaming of the method. */
    String value();

    /** With this, every or fixedDelay, the handler recurs once the service has been run with --xtimer-sync. */
    String cron() default "";

    String every() default "";

    String fixedDelay() default "";

    String timezone() default "";

    String dialect() default "";

    String calendar() default "";

    String timeout() default "";

    /** Makes it a long job. */
    String completeWithin() default "";

    String expiresAfter() default "";

    String succeedWithin() default "";

    String catchUp() default "";

    String overlap() default "";

    String throttle() default "";

    int maxAttempts() default 0;

    int parts() default 0;
}

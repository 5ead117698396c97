package xtimer.spring;

import java.lang.reflect.Method;
import java.util.LinkedHashMap;
import java.util.Map;
import org.springframework.aop.framework.autoproxy.AutoProxyUtils;
import org.springframework.aop.scope.ScopedProxyUtils;
import org.springframework.aop.support.AopUtils;
import org.springframework.beans.factory.SmartInitializingSingleton;
import org.springframework.beans.factory.config.ConfigurableListableBeanFactory;
import org.springframework.core.MethodIntrospector;
import org.springframework.core.annotation.AnnotatedElementUtils;
import org.springframework.core.annotation.AnnotationUtils;
import org.springframework.core.env.Environment;
import xtimer.client.Handlers;
import xtimer.client.Schedule;

/** Declares each annotated method, once all beans are there and before requests are served. */
record HandlerFinder(ConfigurableListableBeanFactory beans, Environment environment, Handlers handlers)
        implements SmartInitializingSingleton {
    @Override
    public void afterSingletonsInstantiated() {
        for (String name : beans.getBeanNamesForType(Object.class)) {
            Class<?> type = AutoProxyUtils.determineTargetClass(beans, name);
            if (type != null && !ScopedProxyUtils.isScopedTarget(name)
                    && AnnotationUtils.isCandidateClass(type, TimerHandler.class)) {
                MethodIntrospector.MetadataLookup<TimerHandler> lookup =
                        method -> AnnotatedElementUtils.findMergedAnnotation(method, TimerHandler.class);
                MethodIntrospector.selectMethods(type, lookup)
                        .forEach((method, declared) -> declare(beans.getBean(name), method, declared));
            }
        }
    }

    private void declare(Object bean, Method method, TimerHandler declared) {
        var schedule = given(Map.of(
                "cron", declared.cron(),
                "every", declared.every(),
                "fixed_delay", declared.fixedDelay(),
                "timezone", declared.timezone(),
                "dialect", declared.dialect(),
                "calendar", declared.calendar()));
        var options = given(Map.of(
                "timeout", declared.timeout(),
                "complete_within", declared.completeWithin(),
                "expires_after", declared.expiresAfter(),
                "succeed_within", declared.succeedWithin(),
                "catch_up", declared.catchUp(),
                "overlap", declared.overlap(),
                "throttle", declared.throttle()));
        if (declared.maxAttempts() != 0) {
            options.put("retry", Map.of("max_attempts", declared.maxAttempts()));
        }
        if (declared.parts() != 0) {
            options.put("parts", declared.parts());
        }
        // Through the bean's proxy, so that @Transactional applies.
        Method invocable = AopUtils.selectInvocableMethod(method, bean.getClass());
        Schedule recurring = schedule.isEmpty() ? null : new Schedule(schedule);
        handlers.declare(declared.value(), bean, invocable, recurring, options);
    }

    private Map<String, Object> given(Map<String, String> attributes) {
        var fields = new LinkedHashMap<String, Object>();
        attributes.forEach((field, text) -> fields.put(field, environment.resolveRequiredPlaceholders(text)));
        fields.values().removeIf(""::equals);
        return fields;
    }
}

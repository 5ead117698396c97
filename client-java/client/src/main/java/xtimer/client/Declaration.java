package xtimer.client;

import com.fasterxml.jackson.annotation.JsonProperty;
import com.fasterxml.jackson.databind.JsonNode;
import java.io.IOException;
import java.lang.reflect.Method;
import java.lang.reflect.Parameter;
import java.math.BigDecimal;
import java.util.ArrayList;
import java.util.Map;
import java.util.Optional;
import java.util.TreeSet;

/** A method that serves as a handler. Its schedule is null unless it recurs. */
record Declaration(String name, Object bean, Method method, Schedule schedule, Map<String, ?> options) {
    Declaration {
        // What a Future or a Mono stands for would not have happened when xtimer is told that it has.
        if (method.getReturnType() != void.class) {
            throw new XtimerException(name + ": a handler returns void, once its work is done.");
        }
        if (schedule != null && (schedule.fields().containsKey("at") || schedule.fields().containsKey("after"))) {
            throw new XtimerException(name + ": a declared schedule recurs. Set a single time by key.");
        }
        for (Parameter parameter : method.getParameters()) {
            if (parameter.getType() != Call.class && nameOf(parameter) == null) {
                throw new XtimerException(name + ": compile with -parameters, or name each with @JsonProperty.");
            }
        }
        method.setAccessible(true);
    }

    /** What came as JSON, as the types that the method declares. Only an Optional may be missing or null. */
    Object[] arguments(JsonNode sent, Call call) {
        var unknown = new TreeSet<String>();
        sent.fieldNames().forEachRemaining(unknown::add);
        var arguments = new ArrayList<Object>();
        for (Parameter parameter : method.getParameters()) {
            if (parameter.getType() == Call.class) {
                arguments.add(call);
            } else {
                unknown.remove(nameOf(parameter));
                arguments.add(convert(parameter, sent.path(nameOf(parameter))));
            }
        }
        if (!unknown.isEmpty()) {
            throw new XtimerException(name + ": there is no argument " + unknown.first() + ".");
        }
        return arguments.toArray();
    }

    private Object convert(Parameter parameter, JsonNode value) {
        String which = name + ": " + nameOf(parameter);
        if (value.isMissingNode() || value.isNull()) {
            if (parameter.getType() == Optional.class) {
                return Optional.empty();
            }
            throw new XtimerException(which + " is missing.");
        }
        try {
            Object converted = Json.MAPPER.readerFor(Json.MAPPER.constructType(parameter.getParameterizedType()))
                    .readValue(value);
            if (value.isIntegralNumber() && (converted instanceof Double || converted instanceof Float)
                    && new BigDecimal(((Number) converted).doubleValue()).compareTo(value.decimalValue()) != 0) {
                throw new XtimerException(which + ": this type would round the integer.");
            }
            if (converted == null) { // Jackson reads "" so, as a UUID or an instant
                throw new XtimerException(which + " is empty.");
            }
            return converted;
        } catch (IOException | NumberFormatException error) {
            throw new XtimerException(which + ": " + error.getMessage().lines().findFirst().orElse(""));
        }
    }

    private static String nameOf(Parameter parameter) {
        var given = parameter.getAnnotation(JsonProperty.class);
        return given != null ? given.value() : parameter.isNamePresent() ? parameter.getName() : null;
    }
}

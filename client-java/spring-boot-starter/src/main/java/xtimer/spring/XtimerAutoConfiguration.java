package xtimer.spring;

import static java.nio.charset.StandardCharsets.UTF_8;

import org.springframework.beans.factory.config.ConfigurableListableBeanFactory;
import org.springframework.boot.ApplicationRunner;
import org.springframework.boot.SpringApplication;
import org.springframework.boot.autoconfigure.AutoConfiguration;
import org.springframework.boot.autoconfigure.condition.ConditionalOnMissingBean;
import org.springframework.boot.autoconfigure.condition.ConditionalOnWebApplication;
import org.springframework.boot.context.properties.EnableConfigurationProperties;
import org.springframework.context.ApplicationContext;
import org.springframework.context.annotation.Bean;
import org.springframework.context.annotation.Configuration;
import org.springframework.core.env.Environment;
import org.springframework.http.MediaType;
import org.springframework.web.servlet.function.RouterFunction;
import org.springframework.web.servlet.function.RouterFunctions;
import org.springframework.web.servlet.function.ServerResponse;
import xtimer.client.Client;
import xtimer.client.Handlers;
import xtimer.client.XtimerException;

/** The client, the handlers, their route, and the command that sets the recurring ones. */
@AutoConfiguration
@EnableConfigurationProperties(XtimerProperties.class)
public class XtimerAutoConfiguration {
    @Bean
    @ConditionalOnMissingBean
    Client xtimerClient(XtimerProperties settings) {
        return new Client(settings.url(), settings.apiKey(), settings.deadline(), settings.retries());
    }

    @Bean
    @ConditionalOnMissingBean
    Handlers xtimerHandlers(Client client, XtimerProperties settings) {
        return new Handlers(client, settings.endpoint(), settings.signingSecret());
    }

    @Bean
    HandlerFinder xtimerFinder(ConfigurableListableBeanFactory beans, Environment environment, Handlers handlers) {
        return new HandlerFinder(beans, environment, handlers);
    }

    @Bean
    ApplicationRunner xtimerSync(ApplicationContext context, Handlers handlers) {
        return arguments -> {
            if (arguments.containsOption("xtimer-sync")) {
                int status = sync(handlers);
                System.exit(SpringApplication.exit(context, () -> status));
            }
        };
    }

    private static int sync(Handlers handlers) {
        try {
            handlers.sync().forEach((timer, outcome) -> System.out.println(timer + ": " + outcome));
            return 0;
        } catch (XtimerException error) {
            System.err.println(error.getMessage());
            return 1;
        }
    }

    @Configuration(proxyBeanMethods = false)
    @ConditionalOnWebApplication(type = ConditionalOnWebApplication.Type.SERVLET)
    static class Route {
        @Bean
        RouterFunction<ServerResponse> xtimerRoute(Handlers handlers, XtimerProperties settings) {
            return RouterFunctions.route().POST(settings.path(), request -> {
                var body = request.servletRequest().getInputStream();
                var answer = handlers.answer(body, request.headers().asHttpHeaders());
                return ServerResponse.status(answer.status())
                        .contentType(new MediaType(MediaType.TEXT_PLAIN, UTF_8))
                        .body(answer.text());
            }).build();
        }
    }
}

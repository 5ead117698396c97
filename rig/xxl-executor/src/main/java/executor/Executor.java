package executor;

import com.xxl.job.core.context.XxlJobHelper;
import com.xxl.job.core.executor.impl.XxlJobSpringExecutor;
import com.xxl.job.core.handler.annotation.XxlJob;
import org.springframework.boot.SpringApplication;
import org.springframework.boot.autoconfigure.SpringBootApplication;
import org.springframework.boot.context.properties.ConfigurationProperties;
import org.springframework.context.annotation.Bean;

/** An ordinary executor, which knows nothing of xtimer. */
@SpringBootApplication
public class Executor {
    public static void main(String[] args) {
        SpringApplication.run(Executor.class, args);
    }

    @Bean
    @ConfigurationProperties("xxl")
    XxlJobSpringExecutor xxlJobExecutor() {
        return new XxlJobSpringExecutor();
    }

    @XxlJob("settle")
    public void settle() {
        String shard = XxlJobHelper.getShardIndex() + "/" + XxlJobHelper.getShardTotal();
        XxlJobHelper.handleSuccess("settled " + XxlJobHelper.getJobParam() + " " + shard);
    }

    @XxlJob("fail")
    public void fail() {
        throw new IllegalStateException("No stock");
    }

    @XxlJob("sleep")
    public void sleep() throws InterruptedException {
        Thread.sleep(Long.parseLong(XxlJobHelper.getJobParam()));
    }
}

<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <parent>
    <groupId>xtimer</groupId>
    <artifactId>xtimer-parent</artifactId>
    <version>1.2.0</version>
  </parent>
  <artifactId>xtimer-spring-boot-starter</artifactId>

  <dependencies>
    <dependency>
      <groupId>xtimer</groupId>
      <artifactId>xtimer-client</artifactId>
      <version>${project.version}</version>
    </dependency>
    <dependency>
      <groupId>org.springframework.boot</groupId>
      <artifactId>spring-boot-starter</artifactId>
    </dependency>
    <dependency>
      <groupId>org.springframework.boot</groupId>
      <artifactId>spring-boot-starter-web</artifactId>
      <optional>true</optional>
    </dependency>
  </dependencies>
</project>

/* Preloaded into a server that has no setting for its address, so that it listens on loopback alone. */
#define _GNU_SOURCE
#include <netinet/in.h>
#include <sys/syscall.h>
#include <unistd.h>

int bind(int socket, __CONST_SOCKADDR_ARG given, socklen_t length) {
    if (given.__sockaddr__->sa_family == AF_INET) {
        struct sockaddr_in address = *given.__sockaddr_in__;
        address.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
        return syscall(SYS_bind, socket, &address, sizeof address);
    }
    if (given.__sockaddr__->sa_family == AF_INET6) {
        struct sockaddr_in6 address = *given.__sockaddr_in6__;
        address.sin6_addr = in6addr_loopback;
        return syscall(SYS_bind, socket, &address, sizeof address);
    }
    return syscall(SYS_bind, socket, given.__sockaddr__, length);
}

// SPDX-License-Identifier: GPL-2.0
/* Wrappers for a generic netlink socket that the kernel itself holds. */

#include <linux/net.h>
#include <linux/netlink.h>
#include <net/net_namespace.h>
#include <net/sock.h>

#include "shim.h"

void *shim_genl_open(void)
{
	struct socket *socket;
	int error;

	if (!IS_ENABLED(CONFIG_NET))
		return ERR_PTR(-EAFNOSUPPORT);
	error = sock_create_kern(&init_net, AF_NETLINK, SOCK_RAW, NETLINK_GENERIC, &socket);
	if (error)
		return ERR_PTR(error);
	/* An empty queue still takes one message, whatever its size. */
	WRITE_ONCE(socket->sk->sk_rcvbuf, SOCK_MIN_RCVBUF);
	return socket;
}

/* The kernel answers a request before sending it returns, so this need not wait. */
int shim_genl_ask(void *socket, const void *request, size_t length, void *reply, size_t size)
{
	struct kvec out = { (void *)request, length }, in = { reply, size };
	struct msghdr sent = {}, received = {};
	int result;

	if (!IS_ENABLED(CONFIG_NET))
		return -EAFNOSUPPORT;
	result = kernel_sendmsg(socket, &sent, &out, 1, length);
	return result < 0 ? result : kernel_recvmsg(socket, &received, &in, 1, size, MSG_DONTWAIT);
}

int shim_genl_join(void *opaque, u32 group)
{
	struct socket *socket = opaque;

	return socket->ops->setsockopt(socket, SOL_NETLINK, NETLINK_ADD_MEMBERSHIP,
				       KERNEL_SOCKPTR(&group), sizeof(group));
}

void shim_genl_close(void *socket)
{
	if (IS_ENABLED(CONFIG_NET))
		sock_release(socket);
}

package redisconn

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"slices"

	"rate-limiting-go/limiter/quickio"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/maintnotifications"
)

// connect returns a go-redis client with its own retries and pauses off, since queues and breakers
// see to that, and with the plainest handshake, since proxies refuse the rest.
func (c *Client) connect() redis.UniversalClient {
	o := c.opts
	u := &redis.UniversalOptions{
		Addrs:                      slices.Clone(o.addrs()),
		CredentialsProviderContext: o.login,
		Dialer:                     c.dialRetirable,
		DialTimeout:                o.ConnectTimeout,
		WriteTimeout:               o.SendTimeout,
		ReadTimeout:                o.ReadTimeout,
		ContextTimeoutEnabled:      true,
		MaxRetries:                 -1,
		MinRetryBackoff:            -1,
		MaxRetryBackoff:            -1,
		DialerRetries:              1,
		PipelinePoolSize:           -1,
		Protocol:                   2,
		DisableIdentity:            true,
		MaintNotificationsConfig:   &maintnotifications.Config{Mode: maintnotifications.ModeDisabled},
	}
	if !o.Sharded() {
		u.DB = o.Database
	}
	if o.Credentials.Dir != "" {
		u.ConnMaxLifetime = credentialsLifetime
	}
	switch {
	case len(o.ClusterAddrs) > 0:
		u.Dialer = c.dial
		u.MaxRedirects = o.MaxRedirects
		return newClusterClient(u, c.setPrimaries)
	case len(o.SentinelAddrs) > 0:
		u.MasterName = o.SentinelMaster
		u.SentinelUsername = o.SentinelUsername
		u.SentinelPassword = o.SentinelPassword
		// Here a dial includes asking the Sentinels. go-redis waits three times for a silent one
		// before it goes on with another, and keeps the silent one if the dial's time is up first.
		u.DialTimeout = 4 * o.MaxWait()
		return redis.NewFailoverClient(u.Failover())
	}
	client := redis.NewClient(u.Simple())
	if o.Proxied {
		client.AddHook(withoutHello{})
	}
	return client
}

func (c *Client) dial(ctx context.Context, network, addr string) (net.Conn, error) {
	c.dials.Add(1)
	o := c.opts
	if err := o.usable(); err != nil {
		return nil, err
	}
	plain := &net.Dialer{Timeout: o.ConnectTimeout}
	if !o.TLS {
		conn, err := plain.DialContext(ctx, network, addr)
		if err != nil {
			return nil, err
		}
		return quickio.Wrap(conn.(quickio.Socket)), nil
	}
	config, err := o.tlsConfig()
	if err != nil {
		return nil, unusable(err)
	}
	return (&tls.Dialer{NetDialer: plain, Config: config}).DialContext(ctx, network, addr)
}

// usable returns an error if the client must not connect at all.
func (o Options) usable() error {
	if o.Unusable != "" {
		return unusable(errors.New(o.Unusable))
	}
	if err := o.Credentials.checkHosts(o.addrs()); err != nil {
		return unusable(err)
	}
	return nil
}

// withoutHello refuses HELLO on the server's behalf, upon which go-redis logs in with AUTH. It has no
// option for that, and twemproxy hangs up on a command that it does not know.
type withoutHello struct{}

func (withoutHello) ProcessHook(next redis.ProcessHook) redis.ProcessHook {
	return func(ctx context.Context, cmd redis.Cmder) error {
		if cmd.Name() == "hello" {
			return redis.Nil // any reply that is an error will do
		}
		return next(ctx, cmd)
	}
}

func (withoutHello) DialHook(next redis.DialHook) redis.DialHook { return next }

func (withoutHello) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return next
}

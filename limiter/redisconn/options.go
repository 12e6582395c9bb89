package redisconn

import "time"

// Options say how to reach Redis. Cluster wins over Sentinel, and Sentinel over Addr.
type Options struct {
	Addr string // host:port of a single server or a proxy

	SentinelAddrs    []string
	SentinelMaster   string
	SentinelUsername string
	SentinelPassword string

	ClusterAddrs []string
	MaxRedirects int // how many Cluster redirections a call follows

	// Proxied says that Addr is a proxy, which may spread keys over several servers.
	Proxied bool

	// Database is selected on a single server or through Sentinel. Cluster and proxies have only
	// one database, so there it becomes part of every key.
	Database int
	Username string
	Password string

	TLS        bool
	SkipVerify bool   // accept any certificate
	ServerName string // the name to verify; by default the host dialled

	// Each timeout bounds one step of a call, and the longest of them bounds a caller's whole
	// wait, queueing included. Zero means DefaultTimeout.
	ConnectTimeout time.Duration
	SendTimeout    time.Duration
	ReadTimeout    time.Duration

	// PoolSize caps the connections to each server; zero sets no cap. Calls are pipelined, so
	// only a few are ever opened.
	PoolSize int
}

// DefaultTimeout stands in for each timeout of [Options] that is zero.
const DefaultTimeout = 2 * time.Second

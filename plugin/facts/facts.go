// Package facts names what a plugin can learn about a request. Every fact is text, so Kong, a log
// file and a test can all supply it, and the plugins need not know which of them did.
package facts

import (
	"errors"
	"slices"
	"strconv"
	"strings"
)

// A Fact is the name of one thing to know about a request. Some names are a kind, a colon and an
// argument. kong/lua/kong/plugins/rate-limiting-go/facts.lua reads the same names.
type Fact string

// Facts about a request.
const (
	ConsumerID       Fact = "consumer_id"
	ConsumerUsername Fact = "consumer_username"
	ConsumerCustomID Fact = "consumer_custom_id"
	ConsumerTags     Fact = "consumer_tags" // joined by commas, which a tag cannot hold
	CredentialID     Fact = "credential_id"
	Token            Fact = "token" // the JWT that Kong verified

	// AuthenticatedGroups is the groups that an authentication plugin found, as JSON.
	AuthenticatedGroups Fact = "authenticated_groups"

	RouteID     Fact = "route_id"
	RouteName   Fact = "route_name"
	RouteTags   Fact = "route_tags" // joined by commas
	ServiceID   Fact = "service_id"
	ServiceName Fact = "service_name"
	ServiceTags Fact = "service_tags" // joined by commas

	// These are Kong's whole entities, as JSON.
	RouteEntity      Fact = "entity:route"
	ServiceEntity    Fact = "entity:service"
	CredentialEntity Fact = "entity:authenticated_credential"

	IP        Fact = "var:remote_addr" // the client's address, behind any trusted proxies
	Method    Fact = "method"
	Path      Fact = "path"     // normalised, as Kong routes on it
	Query     Fact = "var:args" // as it was sent, without the question mark
	RequestID Fact = "var:kong_request_id"

	Host       Fact = "var:host"
	Scheme     Fact = "var:scheme"
	SNI        Fact = "var:ssl_server_name"
	ClientPort Fact = "var:remote_port"
	ServerIP   Fact = "var:server_addr"
	ServerPort Fact = "var:server_port"

	// ContentLength is the length that nginx goes by. Header("Content-Length") would read a Content_Length too.
	ContentLength Fact = "var:content_length"

	UpstreamScheme Fact = "var:upstream_scheme"

	ContentType Fact = "var:content_type"
	Accept      Fact = "var:http_accept"
	Upgrade     Fact = "var:http_upgrade" // "websocket", in any case, asks for a WebSocket

	// Body is the request's body, or TooLong. An engine may read it only while it begins a request.
	Body Fact = "body"
)

// MaxBody is the size of the longest [Body] that is read.
const MaxBody = 32 << 20

// TooLong stands for a [Body] that was not read: it is longer than MaxBody, or Kong has put it in a
// file that the go-pdk front end cannot open.
const TooLong = "\x00too long"

// Facts about how a request ended. All are empty if nobody saw it end.
const (
	ReplyStatus Fact = "reply_status"

	// ReplySource is "service" if the upstream made the reply, "exit" if a plugin did, and "error" if Kong did.
	ReplySource Fact = "reply_source"

	// ReplyLatency is how many milliseconds Kong waited for the upstream, and empty if it never called it.
	ReplyLatency Fact = "reply_latency"

	// ReplyGRPCStatus is the grpc-status header or, once the reply has ended, the trailer of that name.
	ReplyGRPCStatus Fact = "reply_grpc_status"
)

// Facts about a reply's body, as the upstream sent it. Only the bridge has them. They come, without being
// listed in [Needs], with each ticket that is due after the body.
const (
	ReplyHead     Fact = "reply_head"     // the first MaxReplyHead bytes, or MaxGzipReply if they are gzipped
	ReplyTail     Fact = "reply_tail"     // the last MaxReplyTail bytes of what follows the head
	ReplyLength   Fact = "reply_length"   // in bytes, with those that lay between the head and the tail
	ReplyComplete Fact = "reply_complete" // empty if either side hung up before the end
	ReplyDuration Fact = "reply_duration" // the milliseconds from the reply's headers until it ended or was cut off
	ReplyPause    Fact = "reply_pause"    // the longest stretch of those in which no byte came
)

// How many bytes of a reply's body are kept. A gzipped one can be read only from its start.
const (
	MaxReplyHead = 8 << 10
	MaxReplyTail = 32 << 10
	MaxGzipReply = 8 << 20
)

// ReplyHeader returns the fact that holds a response header, its lines joined by ", ". Only the bridge has it.
func ReplyHeader(name string) Fact { return Fact("reply_header:" + strings.ToLower(name)) }

// Consumer lists the facts about the authenticated consumer.
var Consumer = []Fact{ConsumerID, ConsumerUsername, ConsumerCustomID, ConsumerTags}

// Header returns the fact that holds a request header as nginx sees it: every line whose name differs
// only in case, or in - and _, joined by ", ". The lines of Cookie are joined by "; ".
func Header(name string) Fact { return Fact("var:http_" + HeaderKey(name)) }

// HeaderLines returns the fact that tells the lines of [Header] apart, as far as they are among the
// request's first 1000. Each is "name:value\n", with the name in lower case. It costs more to learn.
func HeaderLines(name string) Fact { return Fact("header_lines:" + HeaderKey(name)) }

// HeaderKey returns what all spellings of a header's name have in common.
func HeaderKey(name string) string { return strings.ReplaceAll(strings.ToLower(name), "-", "_") }

// Shared returns the fact that holds an entry of kong.ctx.shared as JSON. It is empty if the entry is
// missing, has no JSON form or takes more than [MaxShared] bytes.
func Shared(name string) Fact { return Fact("shared:" + name) }

// MaxShared is the size of the longest [Shared] or [AuthenticatedGroups] fact.
const MaxShared = 64 << 10

// Capture returns the fact that holds a capture of the route's path, by its name or number.
func Capture(name string) Fact { return Fact("capture:" + name) }

// Split returns the fact's kind, and its argument if it has one.
func (f Fact) Split() (kind, argument string) {
	kind, argument, _ = strings.Cut(string(f), ":")
	return kind, argument
}

// Number returns the text of a fact that Kong holds as a number.
func Number(n float64) string { return strconv.FormatFloat(n, 'f', -1, 64) }

// A Source gives the facts about one request.
type Source interface {
	// Get returns a fact, or "" if the request has none. It need not be UTF-8.
	Get(Fact) string

	// Prefetch says that these facts are about to be read, so that one round trip can bring them all.
	Prefetch([]Fact)

	// Err reports that some fact could not be learned, and so read as "". Check it before acting.
	Err() error
}

// ErrLater is the error of a [Source] that has noted which facts it lacked, and will present the same
// request again with them.
var ErrLater = errors.New("some facts have yet to be fetched")

// Needs lists the facts that a config reads. It may read others, which are rare or costly, but only
// before it charges anything: the bridge takes a second round trip for those. [Body] belongs in Always if
// nearly every request reads it, and otherwise in no list.
type Needs struct {
	Always    []Fact // for every request
	Sometimes []Fact // for some requests
	Reply     []Fact // when a request that was given a ticket ends
}

// Require adds facts to Always.
func (n *Needs) Require(facts ...Fact) { n.Always = union(n.Always, facts) }

// Allow adds facts to Sometimes.
func (n *Needs) Allow(facts ...Fact) { n.Sometimes = union(n.Sometimes, facts) }

// All returns the facts of Always and Sometimes.
func (n *Needs) All() []Fact { return union(slices.Clone(n.Always), n.Sometimes) }

func union(list, more []Fact) []Fact {
	for _, f := range more {
		if !slices.Contains(list, f) {
			list = append(list, f)
		}
	}
	return list
}

// A Map is a [Source] whose facts are all at hand.
type Map map[Fact]string

// Get implements [Source].
func (m Map) Get(f Fact) string { return m[f] }

// Prefetch implements [Source].
func (Map) Prefetch([]Fact) {}

// Err implements [Source].
func (Map) Err() error { return nil }

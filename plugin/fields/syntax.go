// Package fields declares the config fields that both plugins have, and reads their values: whose
// requests count together, how to reach Redis, and where Kong has attached the instance.
package fields

import "rate-limiting-go/plugin/schema"

type must = []schema.Constraint

// GroupPrefix starts the tag that puts a consumer in a group.
const GroupPrefix = "group:"

// MaxGroups is the most consumer groups that one list may name.
const MaxGroups = 256

// MaxSecret leaves room for a token used as a password.
const MaxSecret = 8192

// HeaderName admits the tokens of RFC 9110.
var HeaderName = must{
	schema.Length(1, 256),
	schema.Matches("a header name", "^[A-Za-z0-9%%!#$&'*+.^_`|~-]+$"),
}

// GroupName admits what can follow group: in a Kong tag.
var GroupName = must{
	schema.Length(1, 256),
	schema.Avoids("a group's name, without group: before it and with no comma or slash", "^group:", "[,/]"),
}

// Tag admits a Kong tag.
var Tag = must{schema.Length(1, 256), schema.Avoids("a tag, with no comma or slash", "[,/]")}

var tagText = must{schema.Length(1, 256), schema.Avoids("the start of a tag, with no comma or slash", "[,/]")}

// URLPath leaves out the paths that no normalised request path can start with.
var URLPath = must{
	schema.Length(1, 2048),
	schema.Matches("a path that starts with /", "^/"),
	schema.Avoids("a path with no query, //, /./ or /../", "[?#]", "//", "/[.][.]?/"),
}

const (
	hostName = "[A-Za-z0-9._-]+"
	ipv4     = "[0-9]+[.][0-9]+[.][0-9]+[.][0-9]+"
	ipv6     = "[0-9A-Fa-f]*:[0-9A-Fa-f]*:[0-9A-Fa-f:.]*"
	digit    = "[0-9]"
)

var host = must{
	schema.Length(1, 253),
	schema.Matches(
		"a host name or IP address, with no scheme or port",
		"^"+hostName+"$",
		"^"+ipv6+"$",
		"^[[]"+ipv6+"[]]$",
	),
}

var hostAndPort = must{
	schema.Length(1, 260),
	schema.Matches("host:port", "^"+hostName+":[0-9]+$", "^[[]"+ipv6+"[]]:[0-9]+$"),
	schema.Avoids("host:port with a port from 1 to 65535",
		":0[0-9]*$", ":6553[6-9]$", ":655[4-9]"+digit+"$", ":65[6-9]"+digit+digit+"$", ":6[6-9]"+digit+digit+digit+"$",
		":[7-9]"+digit+digit+digit+digit+"$", ":[0-9]+"+digit+digit+digit+digit+digit+"$"),
}

// CIDR is exact for IPv4. For IPv6 it checks the alphabet and the prefix length, and leaves the rest to an invariant.
var CIDR = must{
	schema.Length(1, 64),
	schema.Matches("an IP address or CIDR range", "^"+ipv4+"$", "^"+ipv4+"/[0-9]+$", "^"+ipv6+"$", "^"+ipv6+"/[0-9]+$"),
	schema.Avoids(
		"an IP address or CIDR range, with each number in range and no leading zeros",
		// An IPv4 byte above 255.
		"^[0-9.]*25[6-9][0-9./]*$",
		"^[0-9.]*2[6-9][0-9][0-9./]*$",
		"^[0-9.]*[3-9][0-9][0-9][0-9./]*$",
		"^[0-9.]*[0-9][0-9][0-9][0-9][0-9./]*$",
		// A leading zero.
		"^0[0-9]+[.]",
		"[./]0[0-9]",
		// A prefix longer than 32 or 128 bits.
		"^[0-9.]+/3[3-9]$",
		"^[0-9.]+/[4-9][0-9]$",
		"^[0-9.]+/[0-9][0-9][0-9]",
		"/129$",
		"/1[3-9][0-9]$",
		"/[2-9][0-9][0-9]$",
		"/[0-9][0-9][0-9][0-9]",
	),
}

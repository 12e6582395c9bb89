package expression

import (
	"errors"
	"net/url"
	"strconv"
	"strings"

	"cel.dev/cel-go/cel"
	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"

	"rate-limiting-go/plugin/facts"
	"rate-limiting-go/plugin/fields"
	"rate-limiting-go/plugin/identity"
)

// An input is a variable as an expression reads it. Whatever its type, it is null if the request has none.
type input struct {
	name     string
	celType  *cel.Type
	fact     facts.Fact   // that holds its value
	others   []facts.Fact // that it takes to read that one
	read     func(*evaluation) ref.Val
	ofCaller bool // it is the same for all of a caller's requests
}

var textList = cel.ListType(cel.StringType)

// variables are those with a fixed name.
var variables = map[string]input{
	"http.method":        text(facts.Method),
	"http.host":          text(facts.Host),
	"http.path":          text(facts.Path),
	"http.path_segments": {celType: textList, fact: facts.Path, read: pathSegments},

	"net.protocol": text(facts.Scheme),
	"net.tls.sni":  text(facts.SNI),
	"net.src.ip":   ofCaller(text(facts.IP)),
	"net.src.port": number(facts.ClientPort),
	"net.dst.ip":   text(facts.ServerIP),
	"net.dst.port": number(facts.ServerPort),

	"route.id":     text(facts.RouteID),
	"route.name":   text(facts.RouteName),
	"route.tags":   tags(facts.RouteTags),
	"service.id":   text(facts.ServiceID),
	"service.name": text(facts.ServiceName),
	"service.tags": tags(facts.ServiceTags),

	"consumer.id":          ofCaller(text(facts.ConsumerID)),
	"consumer.username":    ofCaller(text(facts.ConsumerUsername)),
	"consumer.custom_id":   ofCaller(text(facts.ConsumerCustomID)),
	"consumer.tags":        ofCaller(tags(facts.ConsumerTags)),
	"consumer_group.names": ofCaller(input{celType: textList, fact: facts.ConsumerTags, read: groups}),
	"authenticated_groups": ofCaller(input{
		celType: textList, fact: facts.AuthenticatedGroups, read: authenticatedGroups,
	}),
	claimsName: ofCaller(input{celType: cel.DynType, fact: facts.Token, read: claims}),

	"reply.status":      number(facts.ReplyStatus),
	"reply.grpc_status": number(facts.ReplyGRPCStatus),
	"cost":              {celType: cel.IntType, read: func(e *evaluation) ref.Val { return types.Int(e.usualCost) }},
}

const (
	claimsName = "access_token.claims"
	sharedName = "kong.ctx.shared"
	bodyName   = "http.body"
)

// families are the variables whose name goes on with that of a header, a parameter or an entry.
var families = map[string]func(member string) input{
	"http.headers":      header,
	"http.headers_list": headerList,
	"http.queries":      query,
	"http.queries_list": queryList,
	sharedName:          shared,
	"reply.headers":     func(name string) input { return text(facts.ReplyHeader(strings.ReplaceAll(name, "_", "-"))) },
}

// errNoEntry is the error of an entry of kong.ctx.shared that is missing. In Kong too it is not null.
var errNoEntry = errors.New("it read an entry that kong.ctx.shared lacks: test for it with has()")

func ofCaller(in input) input {
	in.ofCaller = true
	return in
}

// converted returns the input that is null if a fact is empty, and otherwise what convert makes of it.
func converted(f facts.Fact, t *cel.Type, convert func(string) ref.Val) input {
	return input{celType: t, fact: f, read: func(e *evaluation) ref.Val {
		if value := e.request.Get(f); value != "" {
			return convert(value)
		}
		return types.NullValue
	}}
}

func text(f facts.Fact) input {
	return converted(f, cel.StringType, func(value string) ref.Val { return types.String(value) })
}

func number(f facts.Fact) input {
	return converted(f, cel.IntType, func(value string) ref.Val {
		n, err := strconv.ParseInt(value, 10, 64)
		if err != nil {
			return types.NullValue
		}
		return types.Int(n)
	})
}

func tags(f facts.Fact) input {
	return converted(f, textList, func(joined string) ref.Val { return listOrNull(strings.Split(joined, ",")) })
}

func listOrNull(entries []string) ref.Val {
	if len(entries) == 0 {
		return types.NullValue
	}
	return types.NewStringList(types.DefaultTypeAdapter, entries)
}

func textOrNull(value string, err error) ref.Val {
	switch {
	case err != nil:
		return types.WrapErr(err)
	case value == "":
		return types.NullValue
	}
	return types.String(value)
}

func fromJSON(value any, err error) ref.Val {
	if err != nil {
		return types.WrapErr(err)
	}
	return types.DefaultTypeAdapter.NativeToValue(value)
}

func pathSegments(e *evaluation) ref.Val {
	segments := strings.FieldsFunc(e.request.Path(), func(r rune) bool { return r == '/' })
	return types.NewStringList(types.DefaultTypeAdapter, segments)
}

func groups(e *evaluation) ref.Val {
	var names []string
	for tag := range strings.SplitSeq(e.request.Get(facts.ConsumerTags), ",") {
		if name, isGroup := strings.CutPrefix(tag, fields.GroupPrefix); isGroup {
			names = append(names, name)
		}
	}
	return listOrNull(names)
}

func authenticatedGroups(e *evaluation) ref.Val {
	value, _ := identity.DecodeJSON(e.request.Get(facts.AuthenticatedGroups))
	if list, _ := value.([]any); len(list) > 0 {
		return fromJSON(list, nil)
	}
	return types.NullValue // Lua's empty list is {} in JSON
}

func claims(e *evaluation) ref.Val { return fromJSON(e.request.Claims(), nil) }

func header(name string) input {
	name = strings.ReplaceAll(name, "_", "-")
	return input{
		celType: cel.StringType, fact: facts.Header(name), others: identity.HeaderFacts(name),
		read: func(e *evaluation) ref.Val { return textOrNull(e.request.HeaderValue(name)) },
	}
}

func headerList(name string) input {
	others := []facts.Fact{facts.HeaderLines(name)}
	return input{celType: textList, fact: facts.Header(name), others: others, read: func(e *evaluation) ref.Val {
		lines, ok := e.request.Header(name)
		if !ok {
			return types.WrapErr(identity.ErrAmbiguous)
		}
		for i, line := range lines {
			lines[i] = identity.Canonical(line, false)
		}
		return listOrNull(lines)
	}}
}

func query(name string) input {
	return input{celType: cel.StringType, fact: facts.Query, read: func(e *evaluation) ref.Val {
		value := textOrNull(e.request.QueryValue(name))
		if value == types.NullValue && parseQuery(e).Has(name) { // as in ?debug
			return types.String("")
		}
		return value
	}}
}

func queryList(name string) input {
	return input{celType: textList, fact: facts.Query, read: func(e *evaluation) ref.Val {
		return listOrNull(parseQuery(e)[name])
	}}
}

func parseQuery(e *evaluation) url.Values {
	values, _ := url.ParseQuery(e.request.Get(facts.Query)) // it leaves out only what is malformed
	return values
}

func shared(name string) input {
	entry := facts.Shared(name)
	return input{celType: cel.DynType, fact: entry, read: func(e *evaluation) ref.Val {
		written := e.request.Get(entry)
		if written == "" {
			return types.WrapErr(errNoEntry)
		}
		return fromJSON(identity.DecodeJSON(written))
	}}
}

// bodyField returns the input for a dotted path in the request's body.
func bodyField(path string) input {
	return input{
		celType: cel.DynType, fact: facts.Body, others: identity.BodyFacts,
		read: func(e *evaluation) ref.Val { return fromJSON(e.request.BodyValue(path)) },
	}
}

// presenceOf returns the input that says whether the request has in.
func presenceOf(in input) input {
	read := in.read
	in.celType = cel.BoolType
	in.read = func(e *evaluation) ref.Val {
		value := read(e)
		err, failed := value.(*types.Err)
		if failed && !errors.Is(err, errNoEntry) {
			return err
		}
		return types.Bool(!failed && value != types.NullValue)
	}
	return in
}

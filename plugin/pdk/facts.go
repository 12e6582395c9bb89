package pdk

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"

	pb "github.com/Kong/go-pdk/server/kong_plugin_protocol"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	"rate-limiting-go/plugin/facts"
)

type learned struct {
	fact  facts.Fact
	value string
}

func (e *event) find(f facts.Fact) *learned {
	for i := range e.known {
		if e.known[i].fact == f {
			return &e.known[i]
		}
	}
	return nil
}

// Get implements [facts.Source]. It asks Kong for each fact once.
func (e *event) Get(f facts.Fact) string {
	if f == facts.Body {
		e.lacksBody = true
		return ""
	}
	e.Prefetch([]facts.Fact{f})
	return e.find(f).value
}

// Prefetch implements [facts.Source].
func (e *event) Prefetch(list []facts.Fact) {
	before := len(e.known)
	for _, f := range list {
		e.request(f)
	}
	if len(e.known) > before {
		e.wait()
	}
}

// An entity is a table in the request's context, some of whose fields are facts. It is read from there
// because get_consumer and its like fail in Kong if an id is a number, as a custom plugin's may be.
type entity struct {
	key    string
	fields map[string]facts.Fact
}

var entities = func() map[facts.Fact]*entity {
	byFact := map[facts.Fact]*entity{}
	for _, e := range []*entity{
		{"authenticated_consumer", map[string]facts.Fact{
			"id":        facts.ConsumerID,
			"username":  facts.ConsumerUsername,
			"custom_id": facts.ConsumerCustomID,
			"tags":      facts.ConsumerTags,
		}},
		{"authenticated_credential", map[string]facts.Fact{"id": facts.CredentialID}},
		{"route", map[string]facts.Fact{"tags": facts.RouteTags}},
		{"service", map[string]facts.Fact{"tags": facts.ServiceTags}},
	} {
		for _, f := range e.fields {
			byFact[f] = e
		}
	}
	return byFact
}()

// ticketFact is the ticket that the access phase has left in kong.ctx.shared.
const ticketFact facts.Fact = "ticket"

// maxHeaders is the most that Kong will list.
const maxHeaders = 1000

// request queues the calls that bring a fact, unless it has been asked for.
func (e *event) request(f facts.Fact) {
	if f == facts.Body || e.find(f) != nil {
		return
	}
	entity := entities[f]
	if entity != nil {
		e.requestEntity(entity)
		return
	}
	switch kind, argument := f.Split(); facts.Fact(kind) {
	case "var":
		e.ask(f, "kong.nginx.get_var", text(argument), readString)
	case "shared":
		e.ask(f, "kong.ctx.shared.get", text(argument), readShared)
	case "entity":
		e.ask(f, "kong.nginx.get_ctx", text(argument), readJSON)
	case "header_lines":
		read := func(headers message) (string, error) { return readHeaderLines(headers, argument) }
		e.ask(f, "kong.request.get_headers", &pb.Int{V: maxHeaders}, read)
	case "capture":
		read := func(captures message) (string, error) { return readCapture(captures, argument) }
		e.ask(f, "kong.request.get_uri_captures", nil, read)
	case facts.RouteID, facts.RouteName:
		e.requestNamed("kong.router.get_route", facts.RouteID, facts.RouteName)
	case facts.ServiceID, facts.ServiceName:
		e.requestNamed("kong.router.get_service", facts.ServiceID, facts.ServiceName)
	case facts.Token:
		e.ask(f, "kong.ctx.shared.get", text("authenticated_jwt_token"), readValue)
	case facts.AuthenticatedGroups:
		e.ask(f, "kong.ctx.shared.get", text("authenticated_groups"), readShared)
		e.ask(f, "kong.nginx.get_ctx", text("authenticated_groups"), readShared)
	case facts.Method:
		e.ask(f, "kong.request.get_method", nil, readString)
	case facts.Path:
		e.ask(f, "kong.request.get_path", nil, readString)
	case ticketFact:
		e.ask(f, "kong.ctx.shared.get", text(e.frontEnd.ticketKey), readValue)
	case facts.ReplyStatus:
		e.ask(f, "kong.response.get_status", nil, readInt)
	case facts.ReplySource:
		e.ask(f, "kong.response.get_source", nil, readString)
	case facts.ReplyLatency:
		e.ask(f, "kong.nginx.get_ctx", text("KONG_WAITING_TIME"), readValue) // X-Kong-Upstream-Latency
	case facts.ReplyGRPCStatus: // Kong keeps neither trailers nor nginx's variables for the log event
		e.ask(f, "kong.response.get_header", text("grpc-status"), readString)
	default:
		panic("pdk: no call brings the fact " + f)
	}
}

// ask queues a call that brings a fact. If several do, the first that has a value counts.
func (e *event) ask(f facts.Fact, method string, args proto.Message, read func(message) (string, error)) {
	if e.find(f) == nil {
		e.known = append(e.known, learned{fact: f})
	}
	e.call(method, args, func(reply []byte) error {
		value, err := read(reply)
		known := e.find(f)
		known.value = cmp.Or(known.value, value)
		return err
	})
}

func (e *event) requestEntity(entity *entity) {
	for _, f := range entity.fields {
		e.known = append(e.known, learned{fact: f})
	}
	e.call("kong.nginx.get_ctx", text(entity.key), func(reply []byte) error {
		table, err := message(reply).field(valueStruct)
		return errors.Join(err, table.eachEntry(only, func(key []byte, value message) (err error) {
			if f, wanted := entity.fields[string(key)]; wanted {
				e.find(f).value, err = readValue(value)
			}
			return err
		}))
	})
}

// Field numbers in go-pdk's replies.
const (
	entityID, entityName           = 1, 4 // of a Route or a Service
	unnamedCaptures, namedCaptures = 1, 2 // of UriCapturesResult
)

// requestNamed queues a call that returns a route or a service.
func (e *event) requestNamed(method string, id, name facts.Fact) {
	e.known = append(e.known, learned{fact: id}, learned{fact: name})
	e.call(method, nil, func(reply []byte) error {
		return message(reply).each(func(field protowire.Number, content message) error {
			switch field {
			case entityID:
				e.find(id).value = string(content)
			case entityName:
				e.find(name).value = string(content)
			}
			return nil
		})
	})
}

func readString(m message) (string, error) {
	content, err := m.field(only)
	return string(content), err
}

func readInt(m message) (string, error) {
	var n pb.Int
	err := proto.Unmarshal(m, &n)
	return strconv.Itoa(int(n.GetV())), err
}

func readValue(m message) (string, error) {
	texts, err := m.texts()
	return strings.Join(texts, ","), err
}

func readJSON(m message) (string, error) {
	decoded, err := m.decode(0)
	encoded, _ := json.Marshal(decoded) // it fails only for NaN, which leaves the fact empty
	return string(encoded), err
}

// readShared reads what another plugin has stored. Whatever that is, it fails no request.
func readShared(m message) (string, error) {
	encoded, err := readJSON(m)
	if err != nil || encoded == "null" || len(encoded) > facts.MaxShared {
		encoded = ""
	}
	return encoded, nil
}

func readHeaderLines(headers message, key string) (string, error) {
	var lines strings.Builder
	err := headers.eachEntry(only, func(name []byte, value message) error {
		if facts.HeaderKey(string(name)) != key {
			return nil
		}
		values, err := value.texts()
		for _, value := range values {
			fmt.Fprintf(&lines, "%s:%s\n", name, value)
		}
		return err
	})
	return lines.String(), err
}

func readCapture(captures message, name string) (found string, err error) {
	number := 0
	err = captures.each(func(field protowire.Number, content message) error {
		if field == unnamedCaptures {
			number++
			if strconv.Itoa(number) == name {
				found = string(content)
			}
		}
		return nil
	})
	return found, errors.Join(err, captures.eachEntry(namedCaptures, func(key []byte, value message) error {
		if string(key) == name {
			found = string(value)
		}
		return nil
	}))
}

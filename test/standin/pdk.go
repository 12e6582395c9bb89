package main

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"

	wire "github.com/Kong/go-pdk/server/kong_plugin_protocol"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/structpb"
)

// errExited ends an event after kong.response.exit, to which Kong sends no reply.
var errExited = errors.New("exited")

// A pdk answers one plugin's calls about one request.
type pdk struct {
	*request
	plugin string
}

func (k pdk) call(method string, args []byte) ([]byte, error) {
	switch strings.TrimPrefix(method, "kong.") {
	case "request.get_raw_body":
		body, err := io.ReadAll(k.Body)
		k.Body = io.NopCloser(bytes.NewReader(body))
		return appendField(nil, 1, body), err
	case "router.get_route":
		return proto.Marshal(k.route.message())
	case "router.get_service":
		return proto.Marshal(k.service.message())
	case "request.get_method":
		return encodeString(k.Method)
	case "request.get_path":
		return encodeString(k.path)
	case "request.get_headers":
		headers := headerTable(k.Header)
		headers["host"] = k.Host
		return encodeStruct(headers), nil
	case "response.get_status":
		return proto.Marshal(&wire.Int{V: int32(k.status)})
	case "response.get_source":
		return encodeString(k.source)
	case "nginx.get_subsystem":
		return encodeString("http")
	case "log.serialize":
		return encodeString(string(toJSON(k.serialize())))

	case "response.get_header":
		return with(args, &wire.String{}, func(name *wire.String) ([]byte, error) {
			return encodeString(k.responseHeader.Get(name.GetV()))
		})
	case "nginx.get_var":
		return with(args, &wire.String{}, func(name *wire.String) ([]byte, error) { return k.variable(name.GetV()) })
	case "nginx.get_ctx":
		return with(args, &wire.String{}, func(key *wire.String) ([]byte, error) { return k.context(key.GetV()) })
	case "ctx.shared.get":
		return with(args, &wire.String{}, func(key *wire.String) ([]byte, error) {
			return encodeValue(k.shared[key.GetV()]), nil
		})
	case "response.exit":
		return with(args, &wire.ExitArgs{}, k.exit)

	case "nginx.set_ctx":
		return with(args, &wire.KV{}, k.delayResponse)
	case "ctx.shared.set":
		return do(args, &wire.KV{}, func(kv *wire.KV) { k.shared[kv.GetK()] = decodeValue(kv.GetV()) })
	case "log.set_serialize_value":
		return do(args, &wire.KV{}, func(kv *wire.KV) {
			k.logValues = append(k.logValues, logValue{kv.GetK(), decodeValue(kv.GetV())})
		})
	case "service.request.clear_header":
		return do(args, &wire.String{}, func(name *wire.String) { k.Header.Del(name.GetV()) })
	case "service.request.set_header":
		return do(args, &wire.KV{}, func(kv *wire.KV) { k.Header.Set(kv.GetK(), kv.GetV().GetStringValue()) })
	case "response.set_headers":
		return do(args, &structpb.Struct{}, k.setHeaders)
	case "log.err":
		return do(args, &structpb.ListValue{}, k.logger("error"))
	case "log.warn":
		return do(args, &structpb.ListValue{}, k.logger("warn"))
	case "log.notice":
		return do(args, &structpb.ListValue{}, k.logger("notice"))
	}
	return nil, fmt.Errorf("the stand-in has no method %q", method)
}

// with decodes a call's argument and passes it to answer.
func with[M proto.Message](args []byte, arg M, answer func(M) ([]byte, error)) ([]byte, error) {
	if err := proto.Unmarshal(args, arg); err != nil {
		return nil, err
	}
	return answer(arg)
}

// do is with for a call whose reply is empty.
func do[M proto.Message](args []byte, arg M, act func(M)) ([]byte, error) {
	return with(args, arg, func(arg M) ([]byte, error) { act(arg); return nil, nil })
}

// variable is ngx.var. As in nginx, http_a_b joins every header spelled a-b or a_b.
func (k pdk) variable(name string) ([]byte, error) {
	wanted, isHeader := strings.CutPrefix(strings.ToLower(name), "http_")
	if !isHeader || wanted == "host" {
		value, known := k.variables()[name]
		if !known {
			return nil, fmt.Errorf("the stand-in has no variable %q", name)
		}
		return encodeString(value)
	}
	var values []string
	for _, header := range slices.Sorted(maps.Keys(k.Header)) {
		if strings.ReplaceAll(strings.ToLower(header), "-", "_") == wanted {
			values = append(values, k.Header[header]...)
		}
	}
	if wanted == "cookie" {
		return encodeString(strings.Join(values, "; "))
	}
	return encodeString(strings.Join(values, ", "))
}

// variables returns nginx's variables, but for the request's headers.
func (k pdk) variables() map[string]string {
	_, clientPort, _ := net.SplitHostPort(k.RemoteAddr) // it is a TCP address, and so is the next
	serverIP, serverPort, _ := net.SplitHostPort(k.Context().Value(http.LocalAddrContextKey).(net.Addr).String())
	return map[string]string{
		"kong_request_id": k.id,
		"remote_addr":     k.ip,
		"remote_port":     clientPort,
		"server_addr":     serverIP,
		"server_port":     serverPort,
		"scheme":          "http",
		"ssl_server_name": "",
		"host":            strings.ToLower((&url.URL{Host: k.Host}).Hostname()),
		"http_host":       k.Host,
		"args":            k.URL.RawQuery,
		"content_type":    k.Header.Get("Content-Type"),
		"content_length":  k.Header.Get("Content-Length"),
		"upstream_scheme": "http",
		"upstream_uri":    k.upstreamPath(),
	}
}

// context is ngx.ctx.
func (k pdk) context(key string) ([]byte, error) {
	var value any
	switch key {
	case "route":
		value = k.route.table()
	case "service":
		value = k.service.table()
	case "authenticated_consumer":
		value = k.consumer.table()
	case "authenticated_credential":
		value = k.credential.table()
	case "authenticated_groups": // none of the stand-in's plugins finds any
	case "workspace":
		value = workspaceID
	case "KONG_WAITING_TIME":
		if k.waited > 0 {
			value = k.waited.Milliseconds()
		}
	case "KONG_PROXIED":
		if k.waited > 0 {
			value = true
		}
	default:
		return nil, fmt.Errorf("the stand-in has no ngx.ctx.%s", key)
	}
	return encodeValue(value), nil
}

func (k pdk) setHeaders(headers *structpb.Struct) {
	for name, value := range headers.AsMap() {
		values, isList := value.([]any)
		if !isList {
			values = []any{value}
		}
		k.responseHeader.Del(name)
		for _, v := range values {
			k.responseHeader.Add(name, luaString(v))
		}
	}
}

func (k pdk) exit(args *wire.ExitArgs) ([]byte, error) {
	k.setHeaders(args.GetHeaders())
	k.status = int(args.GetStatus())
	k.body = args.GetBody()
	k.source = "exit"
	return nil, errExited
}

// delayResponse is set_ctx, for the one key that makes Kong answer with its JSON error template.
func (k pdk) delayResponse(kv *wire.KV) ([]byte, error) {
	if kv.GetK() != "delayed_response" {
		return nil, fmt.Errorf("the stand-in cannot set ngx.ctx.%s", kv.GetK())
	}
	response := kv.GetV().GetStructValue().GetFields()
	message := response["content"].GetStructValue().GetFields()["message"].GetStringValue()
	k.responseHeader.Set("Content-Type", "application/json; charset=utf-8")
	k.setHeaders(response["headers"].GetStructValue())
	k.status = int(response["status_code"].GetNumberValue())
	k.source = "exit"
	k.body = fmt.Appendf(nil, "{\n  \"message\":\"%s\",\n  \"request_id\":\"%s\"\n}", message, k.id)
	return nil, nil
}

func (k pdk) logger(level string) func(*structpb.ListValue) {
	return func(parts *structpb.ListValue) {
		var message strings.Builder
		for _, part := range parts.AsSlice() {
			message.WriteString(luaString(part))
		}
		logAt(level, k.plugin, message.String())
	}
}

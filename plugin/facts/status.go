package facts

import (
	"cmp"
	"net/http"
	"strconv"
)

// statusClientLeft is the status that nginx gives a request whose client has hung up before the reply.
const statusClientLeft = 499

// httpStatusOf has the HTTP status that each gRPC status stands for, by google.rpc.Code.
var httpStatusOf = map[string]int{
	"0": 200, "1": 499, "2": 500, "3": 400, "4": 504, "5": 404, "6": 409, "7": 403, "8": 429,
	"9": 400, "10": 409, "11": 400, "12": 501, "13": 500, "14": 503, "15": 500, "16": 401,
}

// StatusOf returns a reply's status, or 0 if nobody saw the request end. For a gRPC reply, that is the HTTP
// status that its gRPC status stands for. It reads [ReplyStatus] and [ReplyGRPCStatus].
//
// clientLeft tells a client that hung up from an upstream that answered CANCELLED, which is 499 too.
func StatusOf(reply Source) (status int, clientLeft bool) {
	status, _ = strconv.Atoi(reply.Get(ReplyStatus)) // it is a number, or empty
	grpc := reply.Get(ReplyGRPCStatus)
	if grpc != "" && status == http.StatusOK {
		return cmp.Or(httpStatusOf[grpc], http.StatusInternalServerError), false
	}
	return status, status == statusClientLeft
}

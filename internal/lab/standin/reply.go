package standin

import (
	"encoding/json"
	"net/http"
	"strings"
)

func writeObject(w http.ResponseWriter, code int, object Patch) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(code)
	_ = json.NewEncoder(w).Encode(object) // The client may have left.
}

// failure returns the Status object with which Kubernetes refuses a request.
func failure(code int, message string) Patch {
	return Patch{"kind": "Status", "apiVersion": "v1", "status": "Failure", "message": message, "code": code}
}

func refuse(w http.ResponseWriter, code int, message string) {
	writeObject(w, code, failure(code, message))
}

// refusePlainly uses the status code's own text as the message.
func refusePlainly(w http.ResponseWriter, code int) {
	refuse(w, code, strings.ToLower(http.StatusText(code)))
}

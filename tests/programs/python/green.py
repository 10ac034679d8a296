"""A gevent server. Usage: green.py SOCKET"""
import sys
import time

import gevent
from gevent import pywsgi, socket


def render():
    gevent.sleep(0.02)
    time.sleep(0.4)


def application(environment, start):
    render() if environment["PATH_INFO"] == "/hog" else gevent.sleep(0.003)
    start("200 OK", [])
    return []


listener = socket.socket(socket.AF_UNIX)
listener.bind(sys.argv[1])
listener.listen()
pywsgi.WSGIServer(listener, application, log=None).serve_forever()

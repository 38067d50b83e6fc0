"""A Celery application. Run as a program, it calls its tasks and prints their results."""

import json
import os

from celery import Celery

app = Celery("with_celery", broker=os.environ["CELERY_BROKER_URL"], backend="rpc://")
app.conf.task_acks_late = True


@app.task(name="add")
def add(left, right):
    return left + right


@app.task(name="flaky", bind=True)
def flaky(task):
    if task.request.retries < 2:
        raise task.retry(countdown=0)
    return task.request.retries


if __name__ == "__main__":
    seen = {"sum": add.delay(2, 3).get(timeout=50), "retries": flaky.delay().get(timeout=50)}
    seen["ping"] = app.control.ping(timeout=50, limit=1)
    print(json.dumps(seen))

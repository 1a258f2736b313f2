FROM localhost/labelmill-base
WORKDIR /app

FROM localhost/labelmill-base
WORKDIR /testbed
COPY mean.sh .
RUN chmod +x mean.sh && git init -q && git add . \
    && git -c user.name=labelmill -c user.email= commit -qm "Add mean.sh" && echo built >untracked.txt

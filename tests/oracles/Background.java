import ij.plugin.filter.BackgroundSubtracter;
import ij.process.*;
import java.io.*;
import java.nio.ByteBuffer;

/** Answers requests on standard input with ImageJ's background subtraction, and the time that it took. */
public class Background {
    public static void main(String[] args) throws IOException {
        DataInputStream in = new DataInputStream(new BufferedInputStream(System.in));
        for (int bytes = in.read(); bytes > 0; bytes = in.read()) {
            int height = in.readInt(), width = in.readInt();
            double radius = in.readDouble();
            boolean light = in.readBoolean(), paraboloid = in.readBoolean();
            ImageProcessor image = bytes == 1 ? new ByteProcessor(width, height)
                : bytes == 2 ? new ShortProcessor(width, height) : new FloatProcessor(width, height);
            int length = (bytes == 1 ? 1 : 4) * width * height;
            ByteBuffer pixels = ByteBuffer.wrap(in.readNBytes(length));
            if (bytes == 1) image.setPixels(pixels.array());
            else for (int i = 0; i < width * height; i++) image.setf(i, pixels.getFloat());
            image.snapshot();

            long start = System.nanoTime();
            new BackgroundSubtracter().rollingBallBackground(image, radius, false, light, paraboloid, true, true);
            ByteBuffer answer = ByteBuffer.allocate(8 + length);
            answer.putDouble((System.nanoTime() - start) / 1e9);
            if (bytes == 1) answer.put((byte[]) image.getPixels());
            else for (int i = 0; i < width * height; i++) answer.putFloat(image.getf(i));
            System.out.write(answer.array());
            System.out.flush();
        }
    }
}
